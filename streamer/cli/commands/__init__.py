"""One module for each group of commands. They import late, so that `--help` is quick."""
