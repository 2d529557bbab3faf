// The few kernel types that the programs read, in place of a 3 MB vmlinux.h. Only the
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

enum { BPF_ANY = 0, BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_LRU_HASH = 9, BPF_MAP_TYPE_RINGBUF = 27 };

#define COMM_SIZE 16
#define SIGBUS 7
#define SIGKILL 9
#define SIGSEGV 11
#define SIGXFSZ 25
#define SIG_DFL 0
#define SIG_IGN 1
#define SEND_SIG_PRIV 1 // in place of a siginfo: the kernel itself sends the signal

enum cgroup_subsys_id { memory_cgrp_id };
enum memcg_memory_event { MEMCG_OOM, MEMCG_OOM_KILL };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	__s64 counter;
} atomic64_t;

struct list_head {
	struct list_head *next;
};

struct kernfs_node {
	__u64 id;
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

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
};

struct mm_struct {
	struct file *exe_file;
};

struct sigaction {
	void *sa_handler;
};

struct k_sigaction {
	struct sigaction sa;
};

struct sighand_struct {
	struct k_sigaction action[64];
};

struct signal_struct {
	int nr_threads;
	struct list_head thread_head;
};

struct task_struct {
	int tgid;
	__u64 start_time;
	struct list_head tasks;       // all processes, oldest first
	struct list_head thread_node; // on signal->thread_head
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct mm_struct *mm;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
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
