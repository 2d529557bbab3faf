// What both programs need to find a task's container.
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define LEVELS 6 // reaches the pod from four levels inside a container

// word reads element i of an array of 64-bit words in the kernel.
static __always_inline __u64 word(const void *array, __u64 i)
{
	__u64 value = 0;
	bpf_probe_read_kernel(&value, sizeof(value), array + i * sizeof(value));
	return value;
}

// A mem_cgroup begins with its css, so one pointer serves as both.
static __always_inline __u64 memcg_of(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	return word(&set->subsys, bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
}
