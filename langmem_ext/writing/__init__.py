"""Every way in which a space's records change, and the trust policy over them."""
