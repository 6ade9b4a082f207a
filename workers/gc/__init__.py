"""`pawl gc`: removing what is past its retention and that nothing depends on."""
