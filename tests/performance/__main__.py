from tests.accuracy.runner import command_for

command_for("tests.performance")()
