"""One module a command. Each defines ``command``, and its name is the command's."""
