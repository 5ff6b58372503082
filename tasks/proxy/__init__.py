"""`--agreement`: a proxy that is learned during the run settles the easy cases."""
