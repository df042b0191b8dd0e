# What `cmake --install` installs, and the Debian package that holds the same.
install(TARGETS trias DESTINATION bin)
# GCC 16's libstdc++ is newer than Debian's, so the program brings it along. Linked statically, it would share the
# process with a second copy, which Debian's C++ libraries load.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so OUTPUT_VARIABLE runtime
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH ${runtime} runtime)
install(FILES ${runtime} DESTINATION lib/trias RENAME libstdc++.so.6)
set_target_properties(trias PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/trias")
install(FILES ${CMAKE_CURRENT_LIST_DIR}/trias.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION share/doc/trias)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/trias)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs/examples DESTINATION share/doc/trias/configs)
install(CODE "set(TRIAS_PROGRAM [[$<TARGET_FILE:trias>]])")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/generated.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Trias project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "security and governance proxy for PostgreSQL")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Trias splits the superuser into three administrators, enforces row labels,
masks and encryption from one policy, and keeps a tamper-evident audit. It
runs a private PostgreSQL, or stands in front of an existing one.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "postgresql-15, adduser")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/postinst ${CMAKE_CURRENT_LIST_DIR}/prerm
                                       ${CMAKE_CURRENT_LIST_DIR}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
include(CPack)
