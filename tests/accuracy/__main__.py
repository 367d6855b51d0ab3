from tests.accuracy import floors
from tests.accuracy.runner import command_for

command_for("tests.accuracy", floors.measure)()
