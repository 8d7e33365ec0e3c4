"""Questions about a graph, answered as plain records that print well."""
