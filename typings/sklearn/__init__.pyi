from typing import Any

svm: Any
