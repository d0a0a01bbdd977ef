/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BUDGET_H
#define ROCEMP_BUDGET_H

#include "device.h"

/* Accounts for a packet that is to be buffered, unless the device is at its limit. */
bool rocemp_budget_charge(struct rocemp_dev *dev, const struct sk_buff *skb);
void rocemp_budget_uncharge(struct rocemp_dev *dev, const struct sk_buff *skb);
/* Must follow a change of max_held_bytes. */
void rocemp_budget_resize(struct rocemp_dev *dev);

#endif
