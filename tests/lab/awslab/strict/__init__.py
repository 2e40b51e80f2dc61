"""What AWS does and moto does not. `cloud` puts the parts in order."""
