"""The functions that `import lipcli` offers, one to a module. They print nothing."""
