"""The HTTP API's handlers. `route_table` lists every route, with who may call it."""
