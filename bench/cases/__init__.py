"""The cases, a module for each area. Modules import their peers inside functions, since any may be absent."""
