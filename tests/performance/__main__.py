from tests.accuracy.running import command_for

command_for("tests.performance")()
