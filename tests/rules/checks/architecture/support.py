from qlint.rules.checks.architecture.comparison import Expectation
from qlint.rules.checks.architecture.library import DEFAULT_SCHEME, Library, written_names
from qlint.rules.checks.architecture.stored import Stored

LIBRARY = Library(DEFAULT_SCHEME)


def table_names(scheme=DEFAULT_SCHEME):
    return written_names(scheme)


def expectation(config, library=LIBRARY):
    table = library.find(config["model_type"])
    classes = config.get("architectures") or [""]
    return Expectation(library, table, config, table.head_of(classes[0]))


def compare(config, shapes, library=LIBRARY, **options):
    return expectation(config, library).compare(Stored(shapes, **options))
