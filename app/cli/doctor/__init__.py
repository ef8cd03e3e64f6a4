"""`acuse doctor`. It reads settings and talks to each service, and changes no job."""
