package ratelimit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachSenderHasItsOwnRateAndIsForgottenOnceQuiet(t *testing.T) {
	p, now := New(1, 10), time.Unix(1e9, 0)
	assert.True(t, p.Allow("noisy", 10, now))
	assert.False(t, p.Allow("noisy", 1, now))
	assert.True(t, p.Allow("calm", 1, now))
	assert.True(t, p.Allow("noisy", 2, now.Add(2*time.Second)))
	assert.False(t, p.Allow("noisy", 1, now.Add(2*time.Second)))

	assert.True(t, p.Allow("new", 1, now.Add(time.Hour)))
	assert.Len(t, p.senders, 1)
}
