"""The methods that FEC is compared with."""
