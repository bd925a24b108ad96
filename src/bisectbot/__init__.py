"""Find the commit that broke a project, with the fewest builds and no wrong names."""
