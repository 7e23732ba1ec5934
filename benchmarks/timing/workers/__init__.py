"""What `Bench.work` runs, each in a process of its own. Arguments and results are JSON."""
