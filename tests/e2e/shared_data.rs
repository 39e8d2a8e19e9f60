//! Other people's data survives a default campaign.
