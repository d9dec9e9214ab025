"""Types, casts and operators with the results that Spark gives in ANSI mode."""
