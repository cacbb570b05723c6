"""IBM devices and their emulation: packing, readout mitigation, the budget and the journal."""
