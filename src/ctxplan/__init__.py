"""A query planner for the context of long-running LLM agents."""
