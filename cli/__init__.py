"""The `irsr` command: a thin file for each subcommand, with heavy imports inside `run`."""
