"""The modules of the package form no import cycle, counting imports inside functions."""

from graphlib import TopologicalSorter

import grimp


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("framework", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError, which lists the cycle
    assert order.index("framework.core.component") < order.index("framework.app.cli")
