"""The public calls, a file for each command or group of commands."""
