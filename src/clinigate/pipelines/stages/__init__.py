"""One module for each cached stage of dvc.yaml. What a module imports is what its stage hashes."""
