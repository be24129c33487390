"""What turns the two methods into a study: command line, runner, cache and reports."""
