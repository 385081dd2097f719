"""Problems, instances and their launches, as data. Nothing here touches a device."""
