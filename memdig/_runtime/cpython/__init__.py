"""Looking at classes, instances and frames without running their code or changing them."""
