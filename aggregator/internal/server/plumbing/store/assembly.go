package store

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/snug-dev/snug/aggregator/internal/core/stored"
)

// assembly is a value that is being put together from its items.
type assembly struct {
	// items are in the order of their numbers, so the value's own is first.
	items    []loadedItem
	position Position
	digest   uint64
	// pending are the parts of a group whose value has not come yet.
	pending []*stored.Item
	group   uint64
	// salvaged says that the items are whatever was left, of any age.
	salvaged bool
}

type loadedItem struct {
	held
	data []byte
	// rewrite says that its batch is damaged.
	rewrite bool
}

func (a *assembly) set(item *stored.Item, rewrite bool) {
	number, data := item.GetPart(), item.GetData()
	it := loadedItem{held{place(item.GetPlace()), sumOf(number, data), number, uint32(len(data))}, data, rewrite}
	if number == 0 {
		a.position, a.digest = positionOf(item.GetPosition()), item.GetDigest()
		it.sum = ownSum(data, a.position, a.digest)
	}
	i, found := slices.BinarySearchFunc(a.items, number, func(it loadedItem, n int32) int { return cmp.Compare(it.number, n) })
	if found {
		a.items = slices.Delete(a.items, i, i+1)
	}
	if number == 0 || len(data) > 0 {
		a.items = slices.Insert(a.items, i, it)
	}
}

// update takes an item that was written after the checkpoint. The value changes only if that leaves it whole.
func (a *assembly) update(item *stored.Item, group uint64) {
	if group != a.group {
		a.pending, a.group = nil, group
	}
	if a.pending = append(a.pending, item); item.GetPart() != 0 {
		return
	}
	next := assembly{items: slices.Clone(a.items)}
	for _, item := range a.pending {
		next.set(item, false)
	}
	if a.pending = nil; next.isWhole() {
		*a = next
	}
}

func (a *assembly) isWhole() bool {
	if len(a.items) == 0 || a.items[0].number != 0 {
		return false
	}
	var digest uint64
	for _, part := range a.items[1:] {
		digest += part.sum
	}
	return digest == a.digest
}

func (a *assembly) written() place {
	if len(a.items) == 0 {
		return 0
	}
	return a.items[0].place
}

func (a *assembly) value() Value {
	value := Value{Position: a.position, Parts: make([]Part, 0, len(a.items))}
	for _, it := range a.items {
		if it.number == 0 {
			value.Data = bytes.Clone(it.data) // whoever kept a piece would keep the whole batch
		} else {
			value.Parts = append(value.Parts, Part{Number: it.number, Data: it.data})
		}
	}
	return value
}

func (a *assembly) held() []held {
	items := make([]held, len(a.items))
	for i, it := range a.items {
		if items[i] = it.held; it.rewrite {
			items[i].sum++
		}
	}
	return items
}
