//! Versions, ranges, upgrade graphs and the dependency solver.
