from evaluation.running import command_for

command_for("benchmarks")()
