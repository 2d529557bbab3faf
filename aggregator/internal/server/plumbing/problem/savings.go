package problem

// The problems of what `snug savings` rests on. Advice does not depend on it.
var (
	Savings     = newKind("savings-record", "Check NATS and the space on its volume. Days that have ended wait in the checkpoints until they can be stored.")
	SavingsRoom = Kind{Savings.name, "No setting raises this limit. `snug savings` lacks some of that workload's days and changes."}
	SavingsRead = Kind{Savings.name, "Check the volume, or restore a backup. `snug savings` leaves out what it cannot read."}
)
