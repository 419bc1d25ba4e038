"""The parts that plug into LangChain and LangGraph."""
