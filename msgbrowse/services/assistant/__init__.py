"""Queries for the MCP server. An assistant is usually hosted, so it gets no more than `facts` may send."""
