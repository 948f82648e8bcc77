"""The base classes of the estimators, and the protocol through which tools use any of them.

A model declares its settings and state (`declared`) and its `capabilities`, and writes `_fit` and
`_predict` on a `Sample`. A tool calls the model's documented members, and `model.protocol`:

    DeclaredProtocol      the settings, and the state that a file keeps
    ModelProtocol         the capabilities; reading tables into samples; fitting a sample
    ConformalProtocol     predictions for a sample, their intervals, and the original scale
    SupervisedProtocol    classes, the output as a sum, and what some capabilities promise

Each is declared under the class that it serves, and is the only outsider to call its private hooks.
`narrowing` asks for a capability, so that mypy knows what else a tool may call.
"""
