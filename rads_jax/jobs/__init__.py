"""One file for each job that users run."""
