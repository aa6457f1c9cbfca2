"""The `ketlearn` command. Only this package prints or exits."""
