"""The page of `serve`. Import it only after `extras.require` has found Flask."""
