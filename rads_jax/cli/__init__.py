"""The command line: arguments in, progress and summaries out."""
