"""The LangGraph state machine and the batch job."""
