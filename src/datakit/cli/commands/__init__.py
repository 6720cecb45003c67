"""One module for each command. Each defines a function called `command`."""
