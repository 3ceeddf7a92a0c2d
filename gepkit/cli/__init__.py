"""The `gepkit` command. `arguments` declares every option, and each subcommand has a module."""
