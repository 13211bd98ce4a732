//! File-based catalogs: the model, and JSON and YAML reading.
