"""The one builder: a source's parts are summed, folded and frozen into a report."""
