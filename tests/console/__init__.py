"""A package, so that the shared browser closes before other tests need an asyncio loop."""
