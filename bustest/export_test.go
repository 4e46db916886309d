package bustest

import "time"

func (b *Bus) SetPatience(d time.Duration) { b.patience = d }
