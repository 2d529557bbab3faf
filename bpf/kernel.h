// The few kernel types that oom.c reads, in place of a 3 MB vmlinux.h. Only the
// names matter: CO-RE takes offsets and enum values from the running kernel.
#pragma once

typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

enum { BPF_ANY = 0, BPF_MAP_TYPE_LRU_HASH = 9, BPF_MAP_TYPE_RINGBUF = 27 };

#define COMM_SIZE 16
#define SIGKILL 9
#define SEND_SIG_PRIV 1 // in place of a siginfo: the kernel itself sends the signal

enum cgroup_subsys_id { memory_cgrp_id };
enum memcg_memory_event { MEMCG_OOM, MEMCG_OOM_KILL };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__s64 counter;
} atomic64_t;

struct kernfs_node {
	const char *name;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
};

struct task_struct {
	struct css_set *cgroups;
	char comm[COMM_SIZE];
};

struct page_counter {
	atomic64_t usage;
	unsigned long max;
};

struct mem_cgroup {
	struct cgroup_subsys_state css;
	struct page_counter memory;
	_Bool oom_group;
	atomic64_t memory_events[1];
	atomic64_t memory_events_local[1];
};

struct oom_control {
	struct mem_cgroup *memcg;
	struct task_struct *chosen;
};

#pragma clang attribute pop

// A kprobe's context is the saved registers, whose layout is ABI.
#if defined(__TARGET_ARCH_x86)
#define FIRST_ARGUMENT 14 // rdi
#elif defined(__TARGET_ARCH_arm64)
#define FIRST_ARGUMENT 0 // x0
#endif
