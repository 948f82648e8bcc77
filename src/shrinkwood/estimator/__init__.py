"""The base classes of the estimators, and the protocol through which tools use any of them.

A model declares its settings and state (`declared`) and what it can do (`capabilities`), and
writes `_fit` and `_predict` on a `Sample`. A tool reads the capabilities, and calls only the
members below and those that a capability promises.

Before a fit:
    setting_names(), settings_for(family), response_task, missing_policy()
    named_roles(), honoured_roles     what the settings name; what a sample may carry
    read_training(X, y, ...)          a table to a `Sample`, read once for many fits

Fitting:
    fit_sample(sample)                on a fold or a resample; a role not honoured is refused
    fit_final(sample)                 also learns the domain and the fingerprint, for a user

After a fit:
    check_fitted(), design_, n_rows_, n_dropped_, answers_new_levels, summary()
    read_new(X)                       new rows, with a warning for those left out
    read_scored(X, y)                 with their response, and the roles that they have
    read_unscored(X, roles)           with these roles, and no response
    read_quietly(X)                   without any warning
    matches_training_data(sample), seen_rows(sample), is_training_table(X, y), had_uneven_counts
    as_fitted()                       without the settings given since, for clone() and repr()

With a response:
    is_classifier(), classes_, baseline_class_, positive_class_, family_object (of a FamilyModel)
    predict_sample(sample)            numbers, or a probability for each of the sample's classes
    as_sum()                          the output as a sum of terms, trees or members, or None
    interval_sample(sample, level, kind)    fit, low and high, if kind is in interval_kinds
    why_no_interval()                 otherwise, the reason and the remedy
    original_name                     "price" for log(price); None if there is nothing to undo
    original_mean(sample, fit), original_bounds(low, high), original_values(y)
"""
