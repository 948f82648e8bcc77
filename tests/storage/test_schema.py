"""The names that model files hold. After a release, a change here needs a migration."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path

import shrinkwood as sw
from shrinkwood.families import FAMILIES
from shrinkwood.runtime.records import RECORDS
from shrinkwood.storage.catalogue import class_named, estimator_places, field_names
from shrinkwood.storage.migrations import current_version

SNAPSHOT = Path(__file__).with_name("schema.json")


def schema():
    """An attribute that only some fits have ends with a question mark."""
    for module in pkgutil.walk_packages(sw.__path__, "shrinkwood."):
        import_module(module.name)
    found = {"version": current_version()}
    for name in sorted(estimator_places()):
        cls = class_named("estimator", name)
        state = (key + "?" * optional for key, optional in cls().protocol.state_schema().items())
        found[f"{name} settings"] = " ".join(sorted(cls().protocol.setting_names()))
        found[f"{name} state"] = " ".join(sorted(state))
    for name, cls in sorted((RECORDS | FAMILIES).items()):
        found[name] = " ".join(sorted(field_names(cls)))
    return found


def test_the_schema_is_the_recorded_one():
    assert schema() == json.loads(SNAPSHOT.read_text()), f"To record it: python -m {__name__}"


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(schema(), indent=1) + "\n")
